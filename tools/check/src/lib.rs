//! Takes one input to one verdict.
