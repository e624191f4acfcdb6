package cni

// Planning is what capacity planning needs to know about one CNI.
type Planning struct{}
