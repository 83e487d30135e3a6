"""Ways to and from other libraries: conversion, patching and ONNX."""
