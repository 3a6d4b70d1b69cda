//! What is refused for its size.
