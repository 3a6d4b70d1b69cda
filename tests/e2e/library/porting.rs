//! What a program that comes from kube-rs needs.
