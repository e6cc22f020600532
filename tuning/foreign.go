package tuning

func (d *draft) foreign(rows []setting, a Assignment) error { return unknownKey(rows, a) }
