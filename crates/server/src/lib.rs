//! The ackq server: its HTTP API and Amazon SQS's, on any store.
