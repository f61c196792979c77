//! The whole server on loopback, with a scripted kube-apiserver and a fixed source.

mod access;
mod answers;
mod connections;
mod endpoints;
mod fixture;
