"""The BUGS language as JAGS reads it, and the files that go with it."""
