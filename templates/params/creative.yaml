temperature: 0.9
top_p: 0.95
