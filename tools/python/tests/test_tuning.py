"""Autotuners."""

import torch
import triton
from kernels import advance
from trace_analyze import check


def steps(report):
    return sorted(it["config"].split(",")[0] for it in report.inputs)


def test_every_config_is_checked_and_one_has_an_effect():
    counts = torch.zeros(4, dtype=torch.int32)
    report = check(advance[(4,)], counts, 4, arch=["sm_90", "gfx942"])
    assert report and steps(report) == sorted(["STEP=1", "STEP=2", "STEP=3"] * 2)
    assert counts.tolist() == [1] * 4 and not advance.cache


def test_the_report_counts_the_configs_that_are_left_out():
    report = check(advance[(4,)], torch.zeros(4, dtype=torch.int32), 4, arch="sm_90", max_configs=2)
    assert steps(report) == ["STEP=1", "STEP=2"]
    assert "1 of 3 autotune configs" in report.text


def test_a_tuner_with_its_own_store_is_given_no_time():
    store = {}

    def program():
        class Storing(triton.runtime.Autotuner):
            def run(self, *args, **kwargs):
                self.nargs = dict(zip(self.arg_names, args, strict=False))
                if len(self.configs) > 1 and not store:
                    store.update(
                        {it: self._bench(*args, config=it, **kwargs) for it in self.configs}
                    )
                best = min(store, key=store.get) if store else self.configs[0]
                return self.fn.run(*args, **kwargs, **best.all_kwargs())

        tuner = Storing(advance.fn, advance.arg_names, advance.configs, ["n"], None, None)
        tuner[(4,)](torch.zeros(4, dtype=torch.int32), 4)

    assert len(check(program, arch="sm_90").inputs) == 3 and not store
