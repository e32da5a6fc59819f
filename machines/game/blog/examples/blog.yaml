apiVersion: example.com/v1
kind: Blog
metadata:
  name: diary
spec:
  image: example.com/blog:1
