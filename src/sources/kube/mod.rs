//! Facts from a cluster: the live map, RBAC, the nodes and the installed guard.

pub mod admission;
pub mod installation;
pub mod live;
pub mod nodes;
pub mod rbac;
pub mod trust;
