package cilium

import "github.com/podberth/podberth/internal/cni"

var planning = cni.Planning{}
