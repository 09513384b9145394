//! Tests of the forms of a trace, in one binary so that they link once.

mod container;
mod damage;
mod generate;
mod plain;
mod stored;
mod text;
