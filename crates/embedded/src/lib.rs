//! The embedded store: queue rules on a segmented log.
