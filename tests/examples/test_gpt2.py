"""The GPT-2 example, on a tiny random model in the published format."""

import json

import numpy as np
import pytest
import safetensors.numpy
import tokenizers

import autograd_lite as ag
from autograd_lite.examples import gpt2

WORDS = ["?", "añ", "b", "c", "d", "한글"]
CONFIG = {"model_type": "gpt2", "n_embd": 16, "n_head": 2, "n_layer": 2, "n_positions": 8, "vocab_size": 6}


@pytest.fixture
def folder(tmp_path):
    random, width = np.random.default_rng(0), CONFIG["n_embd"]
    layers = {"ln_1": (1,), "attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "ln_2": (1,)}
    layers |= {"mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}
    layers = {f"h.{i}.{name}": shape for i in range(2) for name, shape in layers.items()} | {"ln_f": (1,)}
    weights = {
        "wte.weight": 2 * np.eye(6, width),
        "wpe.weight": random.normal(0, 0.1, (8, width)),
    }
    for name, shape in layers.items():
        weights[f"{name}.weight"] = random.normal("ln" in name, 0.1, np.multiply(shape, width))
        weights[f"{name}.bias"] = random.normal(0, 0.1, shape[-1] * width)
    weights = {f"transformer.{name}": value.astype(np.float32) for name, value in weights.items()}
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors", {"format": "pt"})
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: i for i, w in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def test_it_learns_a_text_and_samples_past_its_last_position(folder, capsys):
    (folder / "text").write_text("añ b c d 한글\r\n" * 20, "utf-8-sig")
    gpt2.main(
        [str(folder / "text"), f"--model={folder}", "--prompt=c", "--sample=12", "--steps=100", "--lr=0.03"]
    )
    assert capsys.readouterr().out == "c d 한글 añ b c d 한글 añ b c d 한글\n"


def test_remembered_keys_and_an_untrained_lora_change_no_logit(folder):
    model, codes = gpt2.GPT2(folder), np.array([[1, 4, 2, 2, 5]])
    expected, pasts = model(codes).data, [[], []]
    model.add_lora(2)
    assert sum(p.size for p in model.parameters() if p.requires_grad) == 2 * 2 * (16 + 48)
    with ag.no_grad():
        for start, stop in [(0, 3), (3, 4), (4, 5)]:
            np.testing.assert_allclose(
                model(codes[:, start:stop], pasts).data, expected[:, stop - 1], atol=1e-5
            )


def test_the_logits_are_those_of_transformers(folder):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    codes = np.array([[1, 4, 2, 2, 5], [0, 3, 3, 1, 2]])
    expected = transformers.GPT2LMHeadModel.from_pretrained(folder).eval()(torch.tensor(codes)).logits
    np.testing.assert_allclose(gpt2.GPT2(folder)(codes).data, expected.detach().numpy(), atol=1e-5)


def test_a_folder_that_lacks_a_file_is_named(folder, capsys):
    (folder / "tokenizer.json").unlink()
    with pytest.raises(SystemExit):
        gpt2.main([f"--model={folder}"])
    assert "tokenizer.json" in capsys.readouterr().err
