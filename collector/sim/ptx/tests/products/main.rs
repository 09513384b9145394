//! The values of matrix instructions, against a plain product, and of bulk stores. Operands are
//! laid out here from the manual's drawings, by no code of the simulator's.

mod bulk;
mod harness;
mod mma;
mod moves;
mod tcgen05;
mod wgmma;
mod wmma;
