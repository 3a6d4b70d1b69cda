//! Hooks in Metacontroller's protocol.

mod calls;
mod children;
mod example;
mod failures;
mod stage;
mod webhooks;
