apiVersion: v2
name: greeter
description: A web page that greets its cluster
version: 1.0.0
