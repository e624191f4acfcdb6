package cni

// Symptoms are the signs of trouble that are particular to one CNI.
type Symptoms struct{}
