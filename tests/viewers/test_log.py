import json

import pytest
from hdrh.histogram import HdrHistogram
from hdrh.log import HistogramLogReader


@pytest.mark.parametrize(
    "source",
    ["profiles/pipeline.trace.txt", "profiles/profile_log_device.csv", "amd/pingpong.amdgcn"],
)
def test_hdrhistogram_reads_the_figures_of_the_json_report(write, source):
    report = json.loads(write("stalls", source, "--format", "json").read_text())
    reader = HistogramLogReader(
        str(write("stalls", source, "--format", "hlog")), HdrHistogram(1, 2**40, 3)
    )
    histograms = list(iter(reader.get_next_interval_histogram, None))
    reader.close()

    rows = [report["all"], *report["stalls"], *report["zones"]]
    assert len({histogram.get_tag() for histogram in histograms}) == len(rows) > 1
    for histogram, row in zip(histograms, rows, strict=True):
        assert histogram.get_total_count() == row["count"]
        assert histogram.get_max_value() == pytest.approx(row["max"], rel=0.001)
        assert histogram.get_value_at_percentile(50) == pytest.approx(row["p50"], rel=0.001)
