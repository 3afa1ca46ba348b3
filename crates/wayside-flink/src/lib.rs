//! The native half of Wayside's Flink operators.
