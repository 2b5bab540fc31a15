package driver

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/purecuda/purecuda/driver/cu"
	"github.com/purecuda/purecuda/internal/calls"
	"github.com/purecuda/purecuda/internal/codeimage"
	"github.com/purecuda/purecuda/internal/cudaerr"
)

// LinkModule links images whose functions and variables refer to each other,
// and loads the result as [Device.LoadModule] does.
//
// An image is PTX, a cubin, a fatbin, an object file from nvcc or a static
// library. CUDA C++ must have been compiled as relocatable code, with -rdc=true.
// A kernel that launches kernels also needs the toolkit's libcudadevrt.a among
// the images, which nvrtc.DeviceRuntime finds.
//
// A simulated device links only PTX.
func (d *Device) LinkModule(images [][]byte) (m *Module, err error) {
	err = d.core().Call("link module", func(t calls.Table, c cu.Context) error {
		if len(images) == 0 {
			return cudaerr.Invalid("there are no images to link")
		}
		info, err := d.Info()
		if err != nil {
			return err
		}
		inputs := make([]calls.LinkInput, len(images))
		parts := make([]*codeimage.Contents, len(images))
		for i, data := range images {
			name := fmt.Sprint("image ", i+1)
			if inputs[i], parts[i], err = linkInput(name, data, info); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}

		var linked []byte
		var log string
		if err := d.core().RetryOutOfMemory(func() (err error) {
			linked, log, err = t.LinkComplete(c, inputs)
			return err
		}); err != nil {
			return explainLink(err, strings.TrimSpace(log), info)
		}
		if m, err = d.load(t, c, linked); err == nil {
			m.contents.AddTypes(parts...)
		}
		return err
	})
	return m, err
}

var linkTypes = map[codeimage.Kind]cu.JitInputType{
	codeimage.PTX: cu.JitInputPtx, codeimage.Cubin: cu.JitInputCubin, codeimage.Fatbin: cu.JitInputFatbinary,
	codeimage.Object: cu.JitInputObject, codeimage.Archive: cu.JitInputLibrary,
}

// linkInput checks one image. The linker passes over some that it cannot use,
// and gives no reason for refusing others.
func linkInput(name string, data []byte, info Info) (in calls.LinkInput, contents *codeimage.Contents, err error) {
	image, err := readImage(data)
	if err != nil {
		return in, nil, err
	}
	inputType, ok := linkTypes[image.Kind]
	contents = image.Contents(archOf(info))
	switch {
	case !ok:
		return in, nil, cudaerr.Invalid("it is %v, and cannot be linked", image)
	case image.ForOtherGPUs(archOf(info)):
		return in, nil, cudaerr.Explain(cu.ErrorNoBinaryForGpu, "it is %v; %s", image, describeGPU(info))
	case contents != nil && contents.Linked:
		return in, nil, cudaerr.Invalid("it is %v, whose machine code is linked already; compile it with -rdc=true", image)
	}
	in = calls.LinkInput{Name: name, Type: inputType, Data: image.Data}
	if image.Kind != codeimage.PTX {
		in.Data = in.Data[:len(data)]
	}
	return in, contents, nil
}

func explainLink(err error, log string, info Info) error {
	if log == "" {
		return err
	}
	if mentionsDeviceRuntime(log) {
		log += "; " + deviceRuntimeAdvice
	}
	// For a name that is missing or defined twice, the driver answers with either of these.
	if errors.Is(err, cu.ErrorInvalidSource) || errors.Is(err, cu.ErrorUnknown) {
		return cudaerr.Invalid("the images do not link: %s", log)
	}
	return cudaerr.Explain(err, "%s; the linker says: %s", describeGPU(info), log)
}

const deviceRuntimeAdvice = "calling the CUDA runtime from a kernel, as to launch one, needs libcudadevrt.a among the images (see nvrtc.DeviceRuntime)"

func mentionsDeviceRuntime(text string) bool {
	return slices.ContainsFunc([]string{"cudaCDP", "cudaLaunchDevice", "cudaGetParameterBuffer", "cudaCG"},
		func(prefix string) bool { return strings.Contains(text, prefix) })
}

// linkingAdvice says what to do about code that refers to names that it does not define.
func linkingAdvice(imports []string) string {
	names := listNames(imports)
	advice := "the code needs linking, because it refers to " + names + "; give it to Device.LinkModule with the images that define them"
	if mentionsDeviceRuntime(names) {
		advice += "; " + deviceRuntimeAdvice
	}
	return advice
}
