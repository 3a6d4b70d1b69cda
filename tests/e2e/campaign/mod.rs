//! The fault campaign. `./dev campaign` runs the same tests for more rounds.
