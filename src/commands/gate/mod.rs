//! The pipeline that `plan`, `check` and `allow` share.
