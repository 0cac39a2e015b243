"""The ops behind the layers. They trust their operands: nn.functional checks those first."""
