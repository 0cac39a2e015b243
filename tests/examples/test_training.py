import gzip
import signal

import numpy as np
import pytest
import safetensors.numpy

import autograd_lite as ag
from autograd_lite.examples import char_transformer, digits, dp_sgd, fashion_mnist, resnet18


def final_accuracy(capsys):
    label, _, value = capsys.readouterr().out.splitlines()[-1].partition(": ")
    assert label == "test accuracy"
    return float(value)


def test_digits(capsys):
    digits.main([])
    assert final_accuracy(capsys) >= 0.97


def test_dp_sgd_learns_unless_its_noise_drowns_the_gradients(capsys):
    dp_sgd.main(["--epochs", "6"])
    assert final_accuracy(capsys) > 0.8
    dp_sgd.main(["--epochs", "2", "--noise", "300"])
    assert final_accuracy(capsys) < 0.4


def test_fashion_mnist_on_idx_files_as_users_have_them(tmp_path, capsys):
    images, labels = digits.load_digits()
    files = {"train-images-idx3-ubyte.gz": images[:1500, 0] * 255, "train-labels-idx1-ubyte": labels[:1500]}
    files |= {"t10k-images.idx3-ubyte": images[1500:, 0] * 255, "t10k-labels-idx1-ubyte.gz": labels[1500:]}
    for name, array in files.items():
        raw = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes() + array.astype(np.uint8).tobytes()
        (tmp_path / name).write_bytes(
            gzip.compress(raw) if "train" in name else raw
        )  # whatever the name says
    arguments = [str(tmp_path), "--epochs", "8", "--plot", str(tmp_path / "curves.png")]
    fashion_mnist.main(arguments)
    assert final_accuracy(capsys) > 0.8
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(raw[:-1])
    with pytest.raises(SystemExit):
        fashion_mnist.main(arguments)
    assert "train-labels-idx1-ubyte is damaged" in capsys.readouterr().err


def test_the_transformer_learns_and_resumes_after_ctrl_c(tmp_path, capsys, monkeypatch):
    def run(name):
        char_transformer.main(
            [str(tmp_path / "text"), "--steps=60", "--sample=20", f"--checkpoint={tmp_path / name}"]
        )
        return capsys.readouterr().out

    def interrupted(model, optimizer, codes, step):
        if step == 20:
            signal.raise_signal(signal.SIGINT)
        return train(model, optimizer, codes, step)

    (tmp_path / "text").write_text("añ 한글, bcd. " * 30, "utf-8-sig")
    assert "añ 한글, bcd. añ 한글" in run("unbroken")
    train = char_transformer.train
    monkeypatch.setattr(char_transformer, "train", interrupted)
    assert "saved step 21" in run("broken")
    assert "resuming from step 21" in run("broken")
    models = [char_transformer.Transformer(10) for _ in range(2)]
    for name, model in zip(["unbroken", "broken"], models):
        ag.load(tmp_path / name, model=model)
    np.testing.assert_equal(*[model.state_dict() for model in models])


def test_resnet18_fine_tunes_from_a_file(tmp_path, capsys):
    model = resnet18.ResNet18()
    assert sum(p.size for p in model.parameters()) == 11_689_512
    for p in model.parameters():
        if p.ndim == 4:
            ag.nn.init.kaiming_normal_(p)
    safetensors.numpy.save_file(model.state_dict(), tmp_path / "weights")
    resnet18.main(["--weights", str(tmp_path / "weights"), "--images", "100"])
    assert final_accuracy(capsys) > 0.3  # random features still beat chance
