import pytest
import torch

from selfdx.cpu.matmul import product_by


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("has_bias", [True, False])
# A batch shrinks as replies end, so a weight must serve other numbers of rows than it was laid out for.
@pytest.mark.parametrize("rows", [32, None])
@torch.no_grad()
def test_torchs_private_operators_still_give_a_linear_layers_product(dtype, has_bias, rows):
    torch.manual_seed(0)
    layer = torch.nn.Linear(48, 80, bias=has_bias, dtype=dtype)
    inputs = torch.randn(2, 3, 48, dtype=dtype)
    outputs = layer(inputs)
    torch.testing.assert_close(product_by(layer.weight, layer.bias, rows)(inputs), outputs)
    torch.testing.assert_close(product_by(layer.weight.T, None, rows)(outputs), outputs @ layer.weight)
