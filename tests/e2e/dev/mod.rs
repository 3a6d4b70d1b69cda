//! The scripts that fetch a control plane.

mod tools;
