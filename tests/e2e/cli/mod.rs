//! The command: its flags, its errors and its reading commands.

mod actions;
mod bad_input;
mod completion;
mod reading;
