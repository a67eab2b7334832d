"""Alert trees for each driver."""
