// Finds the delay between a Sagnac stream and a phi-OTDR stream, window by window.
// Ports, number formats and timing: docs/fpga.md. Bit-true model: sagnac.hdl.model.
`timescale 1ns / 1ps
`default_nettype none

module sagnac_correlator #(
    parameter integer SAMPLE_WIDTH = 16,     // bits of a two's-complement sample
    parameter integer WINDOW       = 10000,  // sample pairs that give one result
    parameter integer MAX_LAG      = 128,    // lags run from -MAX_LAG to +MAX_LAG
    parameter integer MULTIPLIERS  = 20      // for the lag products; the energies take two more
) (
    input wire clk,
    input wire rst,  // synchronous

    // Thresholds of the valid flag, with 22 fraction bits
    input wire [22:0] min_peak,
    input wire [22:0] max_rival,

    input  wire [SAMPLE_WIDTH-1:0] s_axis_sagnac_tdata,
    input  wire                    s_axis_sagnac_tvalid,
    output wire                    s_axis_sagnac_tready,

    input  wire [SAMPLE_WIDTH-1:0] s_axis_otdr_tdata,
    input  wire                    s_axis_otdr_tvalid,
    output wire                    s_axis_otdr_tready,

    output wire [127:0] m_axis_result_tdata,
    output wire         m_axis_result_tvalid,
    input  wire         m_axis_result_tready
);
  // Verilog-2005 has no elaboration-time $error. A missing module stops every tool, by name.
  generate
    if (SAMPLE_WIDTH < 2 || SAMPLE_WIDTH > 24) begin : bad_sample_width
      SAMPLE_WIDTH_must_be_from_2_to_24 refuse ();
    end else if (MAX_LAG < 1 || MAX_LAG > 16384) begin : bad_max_lag
      MAX_LAG_must_be_from_1_to_16384 refuse ();
    end else if (WINDOW <= 2 * MAX_LAG || WINDOW > 1048576) begin : bad_window
      WINDOW_must_exceed_twice_MAX_LAG_and_be_at_most_1048576 refuse ();
    end else if (MULTIPLIERS < 2 || MULTIPLIERS > 2 * MAX_LAG || MULTIPLIERS % 2 != 0)
    begin : bad_multipliers
      MULTIPLIERS_must_be_even_and_from_2_to_twice_MAX_LAG refuse ();
    end else begin : checked
      sagnac_datapath #(
          .SAMPLE_WIDTH(SAMPLE_WIDTH), .WINDOW(WINDOW), .MAX_LAG(MAX_LAG), .LANES(MULTIPLIERS / 2)
      ) datapath (
          .clk(clk), .rst(rst), .min_peak(min_peak), .max_rival(max_rival),
          .x_tdata(s_axis_sagnac_tdata), .x_tvalid(s_axis_sagnac_tvalid),
          .x_tready(s_axis_sagnac_tready),
          .y_tdata(s_axis_otdr_tdata), .y_tvalid(s_axis_otdr_tvalid),
          .y_tready(s_axis_otdr_tready),
          .result_tdata(m_axis_result_tdata), .result_tvalid(m_axis_result_tvalid),
          .result_tready(m_axis_result_tready)
      );
    end
  endgenerate
endmodule

`default_nettype wire
