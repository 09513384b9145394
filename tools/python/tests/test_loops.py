"""Bounding loops, on IR written by hand."""

from trace_analyze._ir import follow
from trace_analyze._loops import affordable_trips, shortened

IR = """
  tt.func public @f(%out: !tt.ptr<i32> loc("out"(#loc)), %in: !tt.ptr<i32>, \
%k: i32 {a = 16 : i32}, %stride: i32) {
    %c0 = arith.constant 0 : i32 loc(#loc1)
    %c1 = arith.constant 1 : i32
    %c64 = arith.constant 64 : i32
    %0 = arith.divsi %k, %c64 : i32
    %r:2 = scf.for %i = %c0 to %0 step %c1 iter_args(%p = %out, %sum = %c0) \
-> (!tt.ptr<i32>, i32) : i32 {
      %index = tt.load %in : !tt.ptr<i32>
      %q = tt.addptr %p, %index : !tt.ptr<i32>, i32
      tt.store %q, %stride : !tt.ptr<i32>
    }
"""


def lowered(k, max_trips=64):
    return shortened(IR, [None, None, k, 1 << 20], (1, 1, 1), max_trips)


def test_only_the_argument_that_ends_a_long_loop_is_lowered():
    assert lowered(1 << 20) == [None, None, 4096, 1 << 20]


def test_alignment_and_a_ragged_end_survive():
    for k in range(5000, 3_000_000, 7919):
        value = lowered(k)[2]
        assert 32 <= value // 64 <= 64 and value % 2048 == k % 2048


def test_short_loops_and_a_bound_of_zero_change_nothing():
    assert lowered(4096)[2] == 4096
    assert lowered(1 << 20, max_trips=0)[2] == 1 << 20


def test_a_store_writes_its_pointer_and_not_its_index_table():
    assert follow(IR, [None, None, 64, 1], (1, 1, 1)).written == {0}


def test_an_unfamiliar_operation_may_write_any_pointer():
    gluon = IR.replace("tt.store %q, %stride", "amdg.buffer_store %index, %in[%i]")
    assert 1 in follow(gluon, [None, None, 64, 1], (1, 1, 1)).written


def test_a_pointer_that_is_not_followed_may_be_written():
    def written(ending):
        return follow(IR.replace("    }\n", ending), [None, None, 64, 1], (1, 1, 1)).written

    assert written("      scf.yield %q, %index : !tt.ptr<i32>, i32\n    }\n") == {0}
    assert written("      scf.yield %in, %index : !tt.ptr<i32>, i32\n    }\n") == {0, 1}
    assert written("    }\n    %s = scf.if %c1 {\n      scf.yield %in\n    }\n") == {0, 1}


def test_a_product_counts_once_for_each_trip():
    dot = "%d = tt.dot %a, %b, %c : tensor<16x32xf16> * tensor<32x8xf16> -> tensor<16x8xf32>\n"
    ir = IR.replace("    }\n", f"      {dot}    }}\n    {dot}")
    assert follow(ir, [None, None, 640, 1], (1, 1, 1)).multiply_adds == 11 * 16 * 32 * 8


def test_a_small_kernel_affords_more_trips_than_a_large_one():
    assert lowered(128 * 64, affordable_trips(IR))[2] == 128 * 64
    assert affordable_trips(IR * 100) == 64
