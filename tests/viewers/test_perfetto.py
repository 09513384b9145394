from collections import defaultdict

from google.protobuf.unknown_fields import UnknownFieldSet
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent


class Export:
    """Parses an export, and checks what every export must satisfy."""

    def __init__(self, path):
        self.tracks, self.slices, self.markers, self.counters = {}, [], [], defaultdict(list)
        stacks, flows = defaultdict(list), defaultdict(list)
        packets = Trace.FromString(path.read_bytes()).packet
        for packet in packets:
            assert not any(
                len(UnknownFieldSet(it))
                for it in (packet, packet.track_event, packet.track_descriptor)
            )
            if packet.HasField("track_descriptor"):
                self.tracks[packet.track_descriptor.uuid] = packet.track_descriptor
        for packet in sorted(
            (it for it in packets if it.HasField("track_event")), key=lambda it: it.timestamp
        ):
            event, time = packet.track_event, packet.timestamp
            track = self.tracks[event.track_uuid]
            if event.type == TrackEvent.TYPE_SLICE_BEGIN:
                stacks[track.uuid].append((event.name, time))
            elif event.type == TrackEvent.TYPE_SLICE_END:
                self.slices.append((track.name, *stacks[track.uuid].pop(), time))
            elif event.type == TrackEvent.TYPE_COUNTER:
                assert track.HasField("counter")
                self.counters[track.name].append(event.counter_value)
            elif "finding" in event.categories:
                self.markers.append((track.name, event.name, time))
            for flow in event.flow_ids:
                flows[flow].append((track.name, time))
            for flow in event.terminating_flow_ids:
                assert flows[flow], "an arrow ends before it starts"
                flows[flow].append((track.name, time))
        assert not any(stacks.values())
        self.arrows = [(start, end) for start, end in flows.values()]


def test_a_timed_trace_has_waits_arrows_and_counters(write):
    export = Export(write("stalls", "profiles/pipeline.trace.txt", "--format", "perfetto"))
    waits = [(begin, end) for *name, begin, end in export.slices if name == ["pack", "wait tiles"]]
    assert waits == [(1000 * i, 1100 * i + 100) for i in range(10)]
    assert (("math", 95), ("pack", 100)) in export.arrows
    assert (("pack", 10490), ("math", 10500)) in export.arrows
    assert export.counters == {"tiles": [1, 0] * 10}


def test_a_trace_with_no_timings_is_laid_out_in_steps(write):
    export = Export(
        write("traces/post-get-drift/example.trace.txt", "--format", "perfetto", status=1)
    )
    assert any("no timings" in track.name for track in export.tracks.values())
    assert export.counters["MATH_PACK"][-1] == 1
    assert export.arrows
    assert any(
        track == "pack" and name.startswith("error[post-get-drift]")
        for track, name, _ in export.markers
    )


def test_a_kernel_has_a_track_for_each_wave_and_its_finding(write):
    export = Export(write("amd/pingpong.amdgcn", "--format", "perfetto", status=1))
    assert {f"wave {number}" for number in range(8)} <= {
        track.name for track in export.tracks.values()
    }
    assert any("modelled" in track.name for track in export.tracks.values())
    assert any(
        name.startswith("error[write-after-read]") and time > 0 for _, name, time in export.markers
    )
