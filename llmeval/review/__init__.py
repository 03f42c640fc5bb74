"""Reviews by people, suggestions in their manner, and how well judges agree with them."""
