package cli

// maintenanceFeatures returns the controller's node work.
func maintenanceFeatures() []controllerFeature { return nil }
