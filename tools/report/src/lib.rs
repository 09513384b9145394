//! Renders findings for people and for machines.
