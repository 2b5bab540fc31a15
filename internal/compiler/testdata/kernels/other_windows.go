package kernels

func configure(setting int) {
	setting++ // not the package's
	elsewhere[1] = setting
}
