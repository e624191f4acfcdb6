package cli

// monitorFeatures returns the controller's monitoring.
func monitorFeatures() []controllerFeature { return nil }
