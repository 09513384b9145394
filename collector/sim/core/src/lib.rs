//! What the simulators share: launch files, lane values, memory and schedules.
