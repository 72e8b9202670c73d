mirrors:
  "https://promises.example.com/": catalog/
