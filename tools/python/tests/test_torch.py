"""PyTorch, as a program that was written for a GPU sees it."""

import threading
from pathlib import Path

import numpy
import pytest
import torch
from kernels import fill, shift
from trace_analyze import check


def on_device(function, arch="sm_90"):
    """Runs a function that launches nothing."""
    assert check(function, arch=arch).verdict == "incomplete"


@pytest.mark.parametrize("arch, vendor", [("sm_90", "NVIDIA"), ("gfx942", "AMD")])
def test_the_device_is_the_target(arch, vendor):
    def program():
        assert torch.cuda.get_device_name().startswith(vendor)
        assert (bool(torch.version.cuda), bool(torch.version.hip)) == (
            arch == "sm_90",
            arch != "sm_90",
        )

    on_device(program, arch)
    assert not torch.version.hip and not torch.cuda.is_available()


def test_tensors_know_their_side_and_moving_one_copies_it():
    def program():
        array = numpy.zeros(4, "float32")
        host = torch.from_numpy(array)
        device = host.cuda().add_(1)
        assert not array.any() and device.to("cuda") is device
        with torch.device("cuda"):
            by_default = torch.ones(1)
        on_gpu = [device, by_default, host.to(device), torch.tensor([1], device=0), device[1:] * 2]
        on_host = [host, host + 1, device.cpu(), device.to("cpu"), torch.ones(1)]
        assert all(it.is_cuda for it in on_gpu) and not any(it.is_cuda for it in on_host)
        assert device.device == torch.device("cuda:0")
        seen = []
        thread = threading.Thread(target=lambda: seen.append(device.is_cuda))
        thread.start()
        thread.join()
        assert seen == [True]

    on_device(program)


def test_autocast_gives_the_types_of_a_gpu():
    def program():
        x = torch.ones(4, 4, device="cuda")
        with torch.autocast("cuda", dtype=torch.bfloat16):
            product = torch.nn.Linear(4, 4).cuda()(x)
            results = [product, product.softmax(0), product.relu(), x.cpu() @ x.cpu()]
        assert [it.dtype for it in results] == [torch.bfloat16, torch.float32] * 2

    on_device(program)


def test_a_norm_sums_its_gradients_as_precisely_as_on_a_gpu():
    def program():
        x = torch.tensor([[-1.0, 1.0]] * 1024, device="cuda").bfloat16()
        norm = torch.nn.LayerNorm(2).to(x)
        norm(x).sum().backward()
        assert norm.bias.grad.tolist() == [1024, 1024]

    on_device(program)


def test_a_graph_does_its_work_at_each_replay_and_not_before():
    def program():
        x, y = torch.zeros(128, device="cuda"), torch.zeros(128, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            shift[(1,)](x.add_(1) * 2, y, 0, BLOCK=128)
        assert not x.any() and not y.any()
        graph.replay()
        graph.replay()
        assert y.tolist() == [4] * 128

    assert check(program, arch="sm_90")


def test_a_kernel_that_is_registered_for_cuda_serves_tensors_of_the_device():
    def negate(x):
        out = torch.empty(x.shape, dtype=x.dtype, device=x.device)
        assert out.is_cuda
        fill[(len(x),)](out, 7)
        return out

    def program():
        with torch.library._scoped_library("aten", "IMPL") as library:
            library.impl("neg", negate, "CUDA")
            library.impl("zeros", lambda size, device, **_: torch.ones(size, device=device), "CUDA")
            made = torch.zeros(1, device="cuda")
            assert made.is_cuda and (made.item(), torch.zeros(1).item()) == (1, 0)
            x = torch.ones(2, dtype=torch.int32)
            assert ((-x).tolist(), (-x.cuda()).tolist()) == ([-1, -1], [7, 7])

    assert check(program, arch="sm_90")


def test_compiled_code_is_checked_forward_and_backward():
    def model(x, places):
        assert x.is_cuda
        constant = torch.tensor([3.0, 1, 4, 1, 5, 9, 2, 6, 5], device="cuda")
        noise = torch.rand(4, device=x.device).floor()
        return (x[places] * constant[places] + noise).sin()

    def program():
        x, places = (
            torch.randn(8, device="cuda", requires_grad=True),
            torch.tensor([1, 3, 5, 7]).cuda(),
        )
        results = [it(x, places) for it in (torch.compile(model), model)]
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(it.sum(), x) for it in results))
        # Two elements go to one place, so that there is a finding.
        scatter = torch.compile(lambda it, to: it.new_zeros(8).index_put_((to,), it + 1))
        scatter(torch.arange(4.0).cuda(), torch.tensor([0, 0, 1, 2]).cuda())

    report = check(program, arch="sm_90", max_configs=1)
    assert sum(it["verdict"] == "clean" for it in report.inputs) >= 2, report.text
    (finding,) = report.findings
    assert finding["kernel"].startswith("triton_")
    assert any(f"{Path(__file__)}:" in note for note in finding["notes"])
