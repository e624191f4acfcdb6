package other

import "github.com/podberth/podberth/internal/cni"

var symptoms = cni.Symptoms{}
