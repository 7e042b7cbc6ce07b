"""The mathematics and the policy. No HTTP, no SQL, no clock."""
