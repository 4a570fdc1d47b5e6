//! A record together with the name of the object that stores it.

use serde::{Deserialize, Serialize};

use crate::store::Record;

#[derive(Serialize, Deserialize)]
pub struct NamedRecord {
    pub name: String,
    #[serde(flatten)]
    pub record: Record,
}
