"""Text processing: conversion between raw text and token ids."""
