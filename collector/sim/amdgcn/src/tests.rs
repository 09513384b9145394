//! Small kernels, and what they record.
