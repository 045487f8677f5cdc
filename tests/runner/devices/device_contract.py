"""What the runner relies on in a device, as tests for the emulator and for a real GPU."""

import numpy as np
import pytest

from runner.reasons import Reason
from zoo.cases import Tensor


def nothing():
    return None


def read(device, memory):
    host = np.empty(memory.nbytes, np.uint8)
    device.download(host, memory)
    return host


class DeviceContract:
    """A subclass provides the fixtures `cupy` and `device`."""

    def test_memory_is_aligned_and_can_be_written_in_parts(self, device):
        memory, other = device.allocate(1001), device.allocate(1001)
        assert memory.data.ptr % 256 == other.data.ptr % 256 == 0
        device.fill(memory, 7)
        device.upload(memory[256:264], np.array([1.5, -2], np.float32).view(np.uint8))
        device.copy(other, memory)
        assert device.view(other[256:264], Tensor((2, 1), np.dtype("f4"))).tolist() == [[1.5], [-2]]
        assert (np.delete(read(device, other), slice(256, 264)) == 7).all()

    @pytest.mark.parametrize("shape", [(), (0, 3)])
    def test_a_view_may_be_empty_or_of_rank_0(self, device, shape):
        tensor = Tensor(shape, np.dtype("u4"))
        assert device.view(device.allocate(512)[256:][: tensor.nbytes], tensor).shape == shape

    @pytest.mark.parametrize("start", [0, 3])
    def test_one_differing_byte_is_found_anywhere(self, device, start):
        size = 100_003
        same, *changed = (device.allocate(size) for _ in range(5))
        for memory in (same, *changed):
            device.fill(memory, 1)
        for memory, place in zip(changed, (start, 65_551, size - 1), strict=False):
            device.fill(memory[place : place + 1], 0x81)
        pairs = [(same[start:], memory[start:]) for memory in changed]
        assert device.differ(pairs) == [True, True, True, False]

    def snapshot_after(self, device, write, hold=True):
        """What the runner's snapshot holds after a call, and the sample."""
        output, snapshot = device.allocate(4), device.allocate(4)
        sample = device.time_call(
            lambda: device.fill(output, 0xFF),
            lambda: write(output),
            lambda: device.copy(snapshot, output),
            hold=hold,
        )
        return int(read(device, snapshot)[0]), sample

    @pytest.mark.parametrize("hold", [True, False])
    def test_the_snapshot_follows_the_call(self, device, hold):
        seen, sample = self.snapshot_after(device, lambda y: y.data.memset_async(5, 4), hold)
        assert (seen, sample.hold_expired) == (5, False)

    @pytest.mark.parametrize(("joined", "expected"), [(False, 0xFF), (True, 5)])
    def test_a_side_stream_counts_only_if_it_is_joined(self, cupy, device, joined, expected):
        ours, side = cupy.cuda.get_current_stream(), cupy.cuda.Stream(non_blocking=True)

        def write(output):
            if joined:
                side.wait_event(ours.record())
            with side:
                output.data.memset_async(5, 4)
            if joined:
                ours.wait_event(side.record())

        assert self.snapshot_after(device, write)[0] == expected
        assert cupy.cuda.get_current_stream().ptr == ours.ptr

    def test_the_default_stream_is_ordered_with_ours(self, cupy, device):
        def write(output):
            output.data.memset_async(5, 4, cupy.cuda.Stream.null)

        assert self.snapshot_after(device, write)[0] == 5

    def test_a_call_that_waits_outlasts_the_hold_and_is_noticed(self, cupy, device):
        def write(output):
            cupy.cuda.get_current_stream().synchronize()
            output.data.memset_async(5, 4)

        for hold in (True, False):
            seen, sample = self.snapshot_after(device, write, hold)
            assert (seen, sample.hold_expired) == (5, hold)
        assert not device.time_call(nothing, nothing, nothing, hold=True).hold_expired

    def test_a_call_that_raises_leaves_the_device_usable(self, cupy, device):
        ours = cupy.cuda.get_current_stream()

        def leave_another_stream_current():
            cupy.cuda.Stream().use()
            raise ZeroDivisionError

        with pytest.raises(ZeroDivisionError):
            device.time_call(nothing, leave_another_stream_current, nothing, hold=True)
        assert cupy.cuda.get_current_stream().ptr == ours.ptr
        assert not device.time_call(nothing, nothing, nothing, hold=True).hold_expired

    def test_a_failed_build_is_told_from_other_errors(self, cupy, device):
        with pytest.raises(Exception, match="nonsense") as raised:
            cupy.RawKernel("nonsense", "k").compile()
        assert device.classify(raised.value) is Reason.BUILD
        assert device.classify(ValueError()) is None

    def test_the_guarded_names_exist(self, device):
        assert all(callable(getattr(*place)) for place in device.guarded().values())
