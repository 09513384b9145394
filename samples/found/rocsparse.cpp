// Three calls of rocSPARSE, each on a matrix that is diagonal but for one full row. The argument
// chooses the call.
#include <rocsparse/rocsparse.h>

#include <string>

#include "device.h"

template <class T>
T *uploaded(const std::vector<T> &host) {
  return device_array<T>(host.size(), [&](size_t index) { return host[index]; });
}

float *numbers(size_t count) {
  return device_array<float>(count, [](size_t index) { return 1 + scattered(index); });
}

struct Matrix {
  int rows, entries, *starts, *columns;
  float *values;
};

// Each entry is a square block of `side` rows. The last row always has a first column.
Matrix matrix(int rows, int full_row, int side) {
  std::vector<int> starts{0}, columns;
  for (int row = 0; row < rows; row++) {
    for (int column = 0; column < rows; column++)
      if (column == row || row == full_row || (row == rows - 1 && column == 0))
        columns.push_back(column);
    starts.push_back(columns.size());
  }
  int entries = columns.size();
  return {rows, entries, uploaded(starts), uploaded(columns), numbers(entries * side * side)};
}

int main(int argc, char **argv) {
  std::string chosen = argc > 1 ? argv[1] : "";
  rocsparse_handle handle;
  rocsparse_mat_descr shape;
  rocsparse_mat_info info;
  if (rocsparse_create_handle(&handle)) return 1;
  rocsparse_create_mat_descr(&shape);
  rocsparse_create_mat_info(&info);
  auto plain = rocsparse_operation_none;
  auto analyse = rocsparse_analysis_policy_force;
  auto solve = rocsparse_solve_policy_auto;
  float one = 1, two = 2;
  size_t bytes = 0;
  if (chosen == "csrmv") {
    // The full row is long enough to be shared between workgroups.
    auto [rows, entries, starts, columns, values] = matrix(4000, 1, 1);
    rocsparse_scsrmv_analysis(handle, plain, rows, rows, entries, shape, values, starts, columns,
                              info);
    rocsparse_scsrmv(handle, plain, rows, rows, entries, &one, shape, values, starts, columns, info,
                     numbers(rows), &two, numbers(rows));
  } else if (chosen == "csrsm") {
    // 100 right-hand sides make a workgroup of two waves, which loads 128 entries at a time.
    constexpr int SIDES = 100;
    auto [rows, entries, starts, columns, values] = matrix(130, 128, 1);
    float *sides = numbers(rows * SIDES);
    rocsparse_set_mat_fill_mode(shape, rocsparse_fill_mode_upper);
    rocsparse_scsrsm_buffer_size(handle, plain, plain, rows, SIDES, entries, &one, shape, values,
                                 starts, columns, sides, rows, info, solve, &bytes);
    char *scratch = device_zeros<char>(bytes);
    rocsparse_scsrsm_analysis(handle, plain, plain, rows, SIDES, entries, &one, shape, values,
                              starts, columns, sides, rows, info, analyse, solve, scratch);
    rocsparse_scsrsm_solve(handle, plain, plain, rows, SIDES, entries, &one, shape, values, starts,
                           columns, sides, rows, info, solve, scratch);
  } else if (chosen == "bsrilu0") {
    constexpr int SIDE = 2;
    auto by_row = rocsparse_direction_row;
    auto [rows, entries, starts, columns, values] = matrix(2, 0, SIDE);
    rocsparse_sbsrilu0_buffer_size(handle, by_row, rows, entries, shape, values, starts, columns,
                                   SIDE, info, &bytes);
    char *scratch = device_zeros<char>(bytes);
    rocsparse_sbsrilu0_analysis(handle, by_row, rows, entries, shape, values, starts, columns, SIDE,
                                info, analyse, solve, scratch);
    rocsparse_sbsrilu0(handle, by_row, rows, entries, shape, values, starts, columns, SIDE, info,
                       solve, scratch);
  }
  return hipDeviceSynchronize();
}
