//! The command: its flags, its errors and its reading commands.

mod actions;
mod bad_input;
mod columns;
mod completion;
mod names;
mod reading;
mod values;
