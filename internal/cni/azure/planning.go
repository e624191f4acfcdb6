package azure

import "github.com/podberth/podberth/internal/cni"

var planning = cni.Planning{}
