//! The native part of the `oxpool` Python package.
