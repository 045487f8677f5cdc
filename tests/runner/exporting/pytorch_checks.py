"""Run by test_pytorch_kernels.py, beside the package `fast`. Some winners add 100, to show."""

import copy
from concurrent.futures import ThreadPoolExecutor

import fast
import pytest
import torch
from net import Net


def mark(x, w=None, **attrs):
    w = torch.ones(x.shape[-1], dtype=x.dtype) if w is None else w
    return round((fast.scale(x, w, **attrs) - x * w * attrs.get("by", 2)).max().item())


def test_a_winner_runs_only_as_it_was_checked():
    x = torch.randn(4, 8)
    for _ in range(2):
        assert mark(x) == mark(x, by=2) == mark(x, torch.nn.Parameter(x[0], False)) == 100
        assert mark(x, by=3) == mark(x.double()) == mark(x[:3]) == mark(torch.randn(8, 4).T) == 0
        with torch.autocast("cpu"):
            assert mark(x) == 0
        with torch.inference_mode():
            assert mark(torch.randn(4, 8)) == 100
        mapped = torch.vmap(fast.scale, (0, None))(x[None], x[0])
        assert torch.equal(mapped[0], x * x[0] * 2)
        with torch.autograd.forward_ad.dual_level():
            assert mark(x) == 0


def test_autograd_gets_only_a_winner_whose_backward_was_checked():
    x = torch.randn(4, 8, requires_grad=True)
    assert mark(x) == 0
    with torch.no_grad():
        assert mark(x) == 100
    assert fast.stats()["scale"]["reasons"]["no winner under autograd"] == 1
    assert mark(torch.randn(5, 8, requires_grad=True)) == 100


def test_a_backward_that_overwrites_what_it_is_given_spoils_no_other_gradient():
    x, w = torch.randn(5, 8, requires_grad=True), torch.randn(8, requires_grad=True)
    above, before = torch.randn(5, 8), x.detach().clone()
    expected = torch.autograd.grad(x.sin() + x * w * 2, [x, w], above)
    found = torch.autograd.grad(x.sin() + fast.scale(x, w), [x, w], above)
    torch.testing.assert_close(found, expected)
    assert torch.equal(x, before)
    total = fast.scale(x, w).sum()
    total.backward(retain_graph=True)
    torch.testing.assert_close(x.grad, (w * 2).expand(5, 8))
    with pytest.raises(RuntimeError, match="runs only once"):
        total.backward()
    with pytest.raises(RuntimeError, match="second derivative is unchecked"):
        torch.autograd.grad(fast.scale(x, w).sum(), x, create_graph=True)


def test_a_winner_that_reuses_its_output_hands_over_a_copy_with_the_references_strides():
    first, second = (fast.scale(torch.full((6, 8), n), torch.ones(8)) for n in (1.0, 2.0))
    assert (first[0, 0], second[0, 0]) == (102, 104)
    assert first.is_contiguous()


def test_a_models_winner_follows_the_weights_that_it_is_given():
    for width, is_used in ((128, True), (256, False), (384, False), (7, False)):
        x, w = torch.randn(2, width), torch.randn(width)
        hits = fast.stats()["norm"]["hits"]
        with (
            pytest.warns(match="not follow the weights|keeps a") if width > 128 else torch.no_grad()
        ):
            fast.norm(torch.zeros_like(x), torch.ones_like(w))
        torch.testing.assert_close(fast.norm(x, w), x * w / width)
        assert fast.stats()["norm"]["hits"] == hits + 2 * is_used
    with pytest.raises(TypeError, match=r"call it as norm\(x, weight\)"):
        fast.norm(x)
    with pytest.raises(TypeError, match="dim is no keyword"):
        fast.norm(x, w, dim=0)
    hits, x, w = fast.stats()["norm"]["hits"], torch.randn(2, 128), torch.randn(128)
    torch.testing.assert_close(fast.norm(x, w, constants={"N": 128}), x * w / 128)
    assert fast.stats()["norm"]["hits"] == hits + 1


def test_a_winner_that_saves_into_one_workspace_does_not_train():
    x, w = torch.randn(7, 8, requires_grad=True), torch.randn(8, requires_grad=True)
    with pytest.warns(match="overwrites what another has saved"):
        found = torch.autograd.grad(fast.scale(fast.scale(x, w), w).sum(), [x, w])
    torch.testing.assert_close(found, torch.autograd.grad((x * w * w * 4).sum(), [x, w]))


def test_a_winner_that_overflows_on_its_first_real_inputs_is_refused():
    with pytest.warns(match="gives NaN or infinity"):
        assert mark(torch.randn(10, 8) + 100) == 0


def test_a_winner_with_scratch_memory_serves_one_thread_at_a_time():
    inputs, w = torch.randn(16, 9, 8), torch.ones(8)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: fast.scale(x, w), inputs))
    torch.testing.assert_close(torch.stack(found), inputs * 2)


@torch.no_grad()
def test_apply_shares_the_weights_compiles_whole_and_can_be_undone():
    model, x = Net().eval(), torch.randn(4, 16)
    plain = copy.deepcopy(model)

    def hits():
        return fast.stats()["net_linear"]["hits"]

    assert fast.apply(model) is model
    for each in (model, plain):
        each.first.weight.mul_(2)
    torch.testing.assert_close(model(x), plain(x))
    assert (hits(), fast.stats()["net_relu"]["hits"]) == (2, 1)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for given in (x, x[:3], x[:2], x):
        torch.testing.assert_close(compiled(given), plain(given))
    assert hits() == 6
    fast.undo(model)(x)
    assert hits() == 6
    with pytest.warns(match="cannot use net_linear, net_relu"):
        fast.apply(torch.nn.Tanh())


def test_a_function_compiles_whole_with_and_without_a_winner():
    def both(x, w):
        return fast.scale(x, w), fast.scale(x[:3], w), fast.norm(x, w)

    x, w = torch.randn(4, 8), torch.randn(8)
    found = torch.compile(both, fullgraph=True, backend="aot_eager")(x, w)
    torch.testing.assert_close(found, (x * w * 2 + 100, x[:3] * w * 2, x * w / 8))
