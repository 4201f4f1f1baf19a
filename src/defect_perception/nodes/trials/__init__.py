"""What `demo`, `bench` and the tests play to our nodes. None of it flies."""
