image: nginx:1.29-alpine
greeting:
  word: Hello
  name: world
